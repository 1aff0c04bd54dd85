import typer


def command() -> None:
    """Check BioNetGen, Perl, the CPU, the cache, MPI and Slurm. Exits with status 1 if one is broken."""
    from hpcmm.onboarding.doctor import doctor

    findings = doctor()
    print("\n".join(map(str, findings)))
    if any(finding.state == "FAILED" for finding in findings):
        raise typer.Exit(1)
