"""`gate dashboard`: a Streamlit app over stored runs, the monitor's history and LangSmith."""
