"""The MQTT transport, with Home Assistant discovery."""
