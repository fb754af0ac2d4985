"""`diff`: show what changed between two versions, or what a delivery would change."""
