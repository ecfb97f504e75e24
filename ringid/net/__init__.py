"""The network faces: MessagePack-RPC over TCP, and HTTP."""
