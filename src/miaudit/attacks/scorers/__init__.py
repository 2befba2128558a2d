"""The classifiers that some attacks train on the shadow."""
