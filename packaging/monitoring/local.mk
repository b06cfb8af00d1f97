monitoringdir = $(pkgdatadir)/monitoring
dist_monitoring_DATA = \
	packaging/monitoring/alerts.yml \
	packaging/monitoring/dashboard.json \
	packaging/monitoring/weft-stats.service
