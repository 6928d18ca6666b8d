"""Turns the attributions of one row into arguments, a debate and an argumentation framework."""
