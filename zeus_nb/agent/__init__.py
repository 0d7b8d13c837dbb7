"""The loop that turns a question into calls, checks what comes back and reports it as events."""
