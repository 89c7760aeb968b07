"""The panels. They show the state and call its methods."""
