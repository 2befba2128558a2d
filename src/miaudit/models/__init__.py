"""Every kind of model that an audit can query or retrain, behind one interface."""
