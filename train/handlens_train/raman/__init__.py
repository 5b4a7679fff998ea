"""The Raman model family: data, networks, recipes and evaluation."""
