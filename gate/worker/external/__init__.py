"""Agents in any language: a program or a server that reaches the sandbox over loopback."""
