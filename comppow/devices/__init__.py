"""GPUs behind one set of interfaces. Start at `interfaces`; `factory` opens them."""
