"""Write an extract in each format that colleagues ask for."""
