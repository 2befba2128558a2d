"""Reading an audit's records into the form that the audited model takes."""
