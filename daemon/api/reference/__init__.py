"""The user API's description of itself: its OpenAPI document, and a page for people to read."""
