"""The A2A relay: who may talk to whom, and a record of what they said."""
