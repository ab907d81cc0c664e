"""Inference with ensembles of decision trees."""
