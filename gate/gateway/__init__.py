"""The one way out of a trial: it meters model calls, passes what is allowed, and refuses the rest."""
