"""What a Python process needs to run under warpwise-check. Nothing here is a released interface."""
