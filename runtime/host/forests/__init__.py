"""Reads ensembles of decision trees into the arrays that compiled code walks."""
