"""Processes that can only compute and answer their parent. docs/security.md says what they are kept from."""
