"""Transports and stores behind the dispatcher. No adapter imports another."""
