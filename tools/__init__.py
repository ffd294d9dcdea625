"""Development tools. The pack does not import them."""
