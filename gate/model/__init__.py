"""The data that flows between the stages: suite, evidence, grades, decision, report."""
