"""Further answers from one fit."""
