def check_report_path(p):
    pass


write_report = None
