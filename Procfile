web: exec python -m gateway serve --config "${RUNWIRE_CONFIG:-deploy/runwire.toml}"
