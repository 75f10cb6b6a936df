"""LangGraph, the OpenAI Agents SDK and Pydantic AI. None of them is imported unless the agent does so."""
