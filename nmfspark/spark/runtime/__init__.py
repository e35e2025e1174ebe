"""The session and its Python workers: starting them, their settings, and Arrow to and from them."""
