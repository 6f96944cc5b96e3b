"""A released import path. The code is in sim.board."""
