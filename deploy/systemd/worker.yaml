# Any flag of writ worker, by its name.
join: [https://writ.example.com:7070]
name: worker-1
data: /var/lib/writ/worker
log-format: json
