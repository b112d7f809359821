# Any flag of writ serve, by its name.
listen: 127.0.0.1:7070
data: /var/lib/writ/server
log-format: json

# public-url: https://writ.example.com
# oidc-issuer: https://id.example.com
# oidc-client: writ
# oidc-role: [platform=admin, on-call=approver]
# retain: 90d
# retain-export: /var/lib/writ/ledgers-kept
# traces: http://127.0.0.1:4318
