"""Compresses a vision-language model's image encoder to under 3 bits per weight, without training."""
