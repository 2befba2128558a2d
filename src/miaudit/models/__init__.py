"""The model under audit, and models like it, behind one interface."""
