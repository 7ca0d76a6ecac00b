"""The parties that hold data: developers, users and peers."""
