"""All that is particular to Zeus, Koten AI's server: its protocol, config, client, verbs, our own server and lint."""
