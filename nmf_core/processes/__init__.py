"""The two-process model of Griffith et al. (2024): core-collapse and Type Ia supernovae."""
