"""`edge-agent bridge`: reads and drives controllers over BACnet/IP and Modbus TCP."""
