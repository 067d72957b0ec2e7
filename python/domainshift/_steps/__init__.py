"""Any one step: its role, fitting it on the rows that it should see, and forwarding to it."""
