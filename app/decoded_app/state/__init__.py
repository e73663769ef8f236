"""What a visitor has chosen, and how that is saved, shared and opened again. No Panel here."""
