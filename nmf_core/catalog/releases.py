"""Where the surveys publish their catalogues."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishedFile:
    name: str
    holds: str
    folder: str
    """The address of its folder."""


@dataclass(frozen=True)
class Release:
    catalog: PublishedFile
    companions: tuple[PublishedFile, ...]
    """Tables to join to the catalogue."""


_GALAH_DR4 = "https://cloud.datacentral.org.au/teamdata/GALAH/public/GALAH_DR4/catalogs/"

RELEASES = {
    "dr19": Release(
        PublishedFile(
            "astraAllStarASPCAP-0.6.0.fits.gz",
            "Milky Way Mapper DR19",
            "https://dr19.sdss.org/sas/dr19/spectro/astra/0.6.0/summary/",
        ),
        (
            PublishedFile(
                "StarFlow_summary_v1_0_0.fits",
                "StarFlow's ages",
                "https://data.sdss.org/sas/dr19/vac/mwm/starflow/v1_0_0/",
            ),
        ),
    ),
    "dr17": Release(
        PublishedFile(
            "allStar-dr17-synspec_rev1.fits",
            "APOGEE DR17",
            "https://data.sdss.org/sas/dr17/apogee/spectro/aspcap/dr17/synspec_rev1/",
        ),
        (
            PublishedFile(
                "apogee_astroNN-DR17.fits",
                "astroNN's ages and distances",
                "https://data.sdss.org/sas/dr17/apogee/vac/apogee-astronn/",
            ),
        ),
    ),
    "galah4": Release(
        PublishedFile("galah_dr4_allstar_240705.fits", "GALAH DR4", _GALAH_DR4),
        (
            PublishedFile(
                "galah_dr4_vac_wise_tmass_gaiadr3_240705.fits", "Gaia's proper motions", _GALAH_DR4
            ),
        ),
    ),
}
