"""Code that several topic sources share."""
