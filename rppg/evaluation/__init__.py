"""Scoring a method against contact sensors, by head pose and skin tone."""
