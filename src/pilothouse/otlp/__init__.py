"""Pure: decodes OTLP and reads each dialect into one normal form."""
