"""Screening in several passes, each conditional on the columns selected so far."""
