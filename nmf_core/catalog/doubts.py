"""Where the advice on settings starts in a message."""

SETTINGS_ADVICE = "Complete these lines in a settings file, and pass it with --config"
