"""Tree ensembles of each library, read into one form."""
