"""The multi-hypothesis filter: from residuals to the contacts. docs/model.md has its equations."""
