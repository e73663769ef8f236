# Serves data/store to those in data/users.json. docs/how-to/serve-a-team.md has the steps.
services:
  decoded:
    build: .
    image: decoded-abundances
    command: ["serve", "--allow-websocket-origin", "${DECODED_HOST:-localhost:5006}"]
    environment:
      PANEL_BASIC_AUTH: /data/users.json
      PANEL_COOKIE_SECRET:
    # Passwords travel in the clear, so other machines should come through a proxy with TLS.
    ports: ["127.0.0.1:5006:5006"]
    # /tmp is on disk, because a large store's working copy goes there.
    volumes: ["./data:/data:ro", "/tmp"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
