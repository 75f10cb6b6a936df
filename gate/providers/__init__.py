"""What the model providers' APIs call things. Pure: the gateway and the readers of traces both use it."""
