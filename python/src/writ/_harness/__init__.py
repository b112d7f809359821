"""What the adapters for other evaluation frameworks share. It needs asyncio, and none of the frameworks."""
