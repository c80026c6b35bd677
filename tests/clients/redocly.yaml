extends: [recommended-strict]
telemetry: off
rules:
  info-license: off # The project names no licence.
