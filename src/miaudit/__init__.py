"""Membership inference audits: does this model reveal who was in its training set?"""
