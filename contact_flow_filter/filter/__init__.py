"""The particle filter: from residuals to the number of contacts, their places and their forces."""
